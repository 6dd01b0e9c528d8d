from boxwright.operator.main import main

main()
