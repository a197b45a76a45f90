# A StatefulSet, since a node is its data directory: a pod that comes back finds its cache warm.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: bothy
spec:
  replicas: 3
  serviceName: bothy-nodes
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: bothy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: bothy}
    spec:
      # The pause below, drain.timeout_s, and time to save every sandbox.
      terminationGracePeriodSeconds: 600
      # So that the pod's first process, and not bothy, inherits orphans.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      # They would set BOTHY_PORT and the like.
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: bothy}
      containers:
        - name: bothy
          image: bothy
          args: [serve, --listen, "0.0.0.0:8787"]
          ports:
            - {name: http, containerPort: 8787}
          # BOTHY_API_KEY, BOTHY_CATALOG, BOTHY_OBJECTS and the AWS_ variables.
          envFrom:
            - secretRef: {name: bothy}
          env:
            - name: BOTHY_CONFIG
              value: /etc/bothy/bothy.yaml
            - name: BOTHY_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: BOTHY_NODE_ADDRESS
              value: $(POD_IP):8787
          securityContext:
            privileged: true # it makes namespaces, mounts and cgroups
          resources:
            requests: {cpu: "2", memory: 8Gi}
          # /health does not depend on the database, so an outage restarts nothing.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            # Until the Service has stopped sending it requests. Then SIGTERM begins the drain.
            preStop:
              exec:
                command: [sleep, "5"]
          volumeMounts:
            - {name: data, mountPath: /var/lib/bothy}
            - {name: scratch, mountPath: /var/tmp}
            - {name: settings, mountPath: /etc/bothy, readOnly: true}
      volumes:
        - name: scratch
          emptyDir: {}
        - name: settings
          configMap: {name: bothy}
  volumeClaimTemplates:
    # A block device with ext4 or XFS: overlays cannot lie on NFS.
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: bothy
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: bothy}
