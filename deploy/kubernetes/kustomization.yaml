apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - gateway.yaml
  - node.yaml

# Where you pushed the two images.
images:
  - name: tritone
    newName: registry.example.com/tritone
    newTag: 0.1.0
  - name: tritone-gpu
    newName: registry.example.com/tritone-gpu
    newTag: 0.1.0

# A change here rolls the nodes. Keep the autoscaler's target in node.yaml below the stream limit.
configMapGenerator:
  - name: tritone-node
    literals:
      - TRITONE_MODEL=openai/whisper-base
      - TRITONE_MAX_STREAMS=64
