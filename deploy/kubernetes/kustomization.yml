apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: understudy
resources: [replay.yml, actor.yml, learner.yml]
configMapGenerator:
  # Every role gets these variables.
  - name: understudy
    literals: [UNDERSTUDY_TLS=true]
images:
  # Name an image that the nodes can pull.
  - name: understudy
    newName: registry.example.com/understudy
    newTag: 0.1.0
