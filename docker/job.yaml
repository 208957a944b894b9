# Set the image, the claim and the arguments, then: kubectl create -f docker/job.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: gpusmote
spec:
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: gpusmote
          image: registry.example.com/gpusmote:gpu
          args:
            - resample
            - /data/train.parquet
            - /data/balanced.parquet
            - --target=label
            - --seed=0
            - --device=cuda
            - --json
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { memory: 8Gi, nvidia.com/gpu: 1 }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: cache, mountPath: /var/cache/gpusmote }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: gpusmote-data }
        - name: cache
          emptyDir: { sizeLimit: 1Gi }
        # An s3:// input and output are copied here.
        - name: scratch
          emptyDir: {}
