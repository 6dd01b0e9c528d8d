apiVersion: boxwright.dev/v1alpha1
kind: Box
metadata:
  name: hello
spec:
  files:
    - path: /app/main.py
      content: |
        import platform

        print(f"Hello from {platform.node()}, a microVM with its own Linux {platform.release()}.")
        print(f"6 * 7 = {6 * 7}")
  execs:
    - name: main
      command: [python3, /app/main.py]
      timeout: 2m
