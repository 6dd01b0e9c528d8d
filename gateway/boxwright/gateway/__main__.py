from boxwright.gateway.main import main

main()
