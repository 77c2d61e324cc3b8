# A sweep in eight shards, and a job that joins them. The volume must let several nodes write.
#   kubectl create configmap sweep --from-file=sweep.lua=scenarios/thresholds.lua
#   kubectl apply -f scripts/deploy/sweep.yaml
#   kubectl wait --for=condition=complete --timeout=1h job/sweep
#   kubectl patch job sweep-report -p '{"spec": {"suspend": false}}'
#   kubectl logs --follow job/sweep-report
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sweep
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 1Gi }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: squall
          image: squall:0.1.0
          args: [tune, /sweep/sweep.lua, --jobs, "2", --shard, $(SHARD)/8, --json, /results/$(SHARD).json]
          env:
            - name: SHARD
              valueFrom:
                fieldRef: { fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']" }
          resources:
            requests: { cpu: "2", memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: sweep, mountPath: /sweep }
            - { name: results, mountPath: /results }
      volumes:
        - name: sweep
          configMap: { name: sweep }
        - name: results
          persistentVolumeClaim: { claimName: sweep }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep-report
spec:
  suspend: true
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: squall
          image: squall:0.1.0
          command: [sh, -c, "squall report /results/*.json --html /results/report.html"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: results, mountPath: /results }
      volumes:
        - name: results
          persistentVolumeClaim: { claimName: sweep }
