apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - gateway.yaml
  - node.yaml

components:
  # - cpu # nodes without a GPU
  # - jobs # /v1/jobs, on a shared volume and your PostgreSQL

# Where you pushed the images: the gateway's, and one of the two for nodes.
images:
  - name: tritone-gateway
    newName: registry.example.com/tritone-gateway
    newTag: 0.1.0
  - name: tritone
    newName: registry.example.com/tritone
    newTag: 0.1.0
  - name: tritone-gpu
    newName: registry.example.com/tritone-gpu
    newTag: 0.1.0

# A change here rolls the nodes.
configMapGenerator:
  - name: tritone-node
    literals:
      - TRITONE_MODEL=openai/whisper-base
