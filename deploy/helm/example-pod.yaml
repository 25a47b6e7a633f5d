# An application that reports its pipelines to the exporter on its node.
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  restartPolicy: Never
  runtimeClassName: nvidia # not on GKE, or in the GPU Operator's NRI mode
  containers:
    - name: train
      image: my-training-image # with gpuvitals installed
      command: [gpuvitals, run, --, python, train.py]
      env:
        # Keeps this namespace's pipelines apart from others of the same name.
        - name: GPUVITALS_OWNER
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
      resources:
        limits: {nvidia.com/gpu: 1}
      volumeMounts:
        # The client looks here by default.
        - {name: gpuvitals, mountPath: /run/gpuvitals}
  volumes:
    - name: gpuvitals
      # With Directory, the pod would not start on a node that has no exporter.
      hostPath: {path: /run/gpuvitals, type: DirectoryOrCreate}
