# Lets a name prefix, or a generator's hash, reach the fields that refer to an object.
nameReference:
  - kind: Box
    fieldSpecs:
      - {kind: Approval, path: spec/boxRef/name}
      - {kind: Box, path: spec/forkRef/name}
      - {kind: Snapshot, path: spec/boxRef/name}
      - {kind: Tunnel, path: spec/boxRef/name}
  - kind: Image
    fieldSpecs:
      - {kind: Box, path: spec/imageRef/name}
  - kind: Snapshot
    fieldSpecs:
      - {kind: Box, path: spec/snapshotRef/name}
      - {kind: Box, path: spec/reset/snapshotRef/name}
  - kind: Volume
    fieldSpecs:
      - {kind: Box, path: spec/volumes/name}
  - kind: ConfigMap
    fieldSpecs:
      - {kind: Box, path: spec/files/configMapKeyRef/name}
      - {kind: Box, path: spec/env/valueFrom/configMapKeyRef/name}
      - {kind: Box, path: spec/execs/env/valueFrom/configMapKeyRef/name}
      - {kind: Image, path: spec/build/files/configMapKeyRef/name}
  - kind: Secret
    fieldSpecs:
      - {kind: Box, path: spec/env/valueFrom/secretKeyRef/name}
      - {kind: Box, path: spec/execs/env/valueFrom/secretKeyRef/name}
      - {kind: Box, path: spec/secrets/secretKeyRef/name}
      - {kind: Box, path: spec/ssh/hostKeySecretRef/name}
      - {kind: RegistryLogin, path: spec/secretRef/name}
      - {kind: Volume, path: spec/s3/secretRef/name}
      - {kind: Webhook, path: spec/secretRef/name}
