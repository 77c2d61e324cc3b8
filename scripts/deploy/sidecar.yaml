# A service with a Squall beside each replica. The service calls payments at 127.0.0.1:8081.
# Replace the two images, the upstream and the address of Redis. It needs Kubernetes 1.29, and this:
#   kubectl create secret generic squall --from-literal=redis-password=...
apiVersion: v1
kind: ConfigMap
metadata:
  name: squall
data:
  proxy.lua: |
    local redis = env("SQUALL_REDIS") or "memory"
    dependency("payments", {
      upstream = "http://payments:8080",
      listen = "127.0.0.1:8081",
      resilience = {
        retry = { budget = {} },
        breaker = { signal = { store = redis } },
        idempotency = { store = redis },
      },
    })
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 3
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop, region: eu }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8474" }
    spec:
      # The service and Squall share this: Kubernetes' usual 30 s, and then Squall's drain of 10 s.
      terminationGracePeriodSeconds: 45
      initContainers:
        # With this restart policy it starts before the service, and stops after it.
        - name: squall
          image: squall:0.1.0
          restartPolicy: Always
          args: [serve, /etc/squall/proxy.lua, --admin, "0.0.0.0:8474", --no-toxiproxy,
                 --fleet, $(SQUALL_REDIS), --label, "app=shop,region=$(REGION)"]
          env:
            - { name: SQUALL_REDIS, value: "redis://redis:6379" }
            - name: SQUALL_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: squall, key: redis-password }
            - name: REGION
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['region']" }
          ports:
            - { name: metrics, containerPort: 8474 }
          startupProbe:
            httpGet: { path: /metrics, port: metrics }
            periodSeconds: 1
            failureThreshold: 30
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 512Mi }
          # Here and not on the pod, where it would bind the service's container too.
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: { type: RuntimeDefault }
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/squall }
      containers:
        - name: shop
          image: shop:latest
          env:
            - { name: PAYMENTS_URL, value: "http://127.0.0.1:8081" }
      volumes:
        - name: config
          configMap: { name: squall }
