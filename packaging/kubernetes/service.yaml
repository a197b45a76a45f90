# Plain HTTP, for an Ingress or Gateway that adds TLS, passes WebSockets and does not buffer.
apiVersion: v1
kind: Service
metadata:
  name: bothy
spec:
  selector: {app.kubernetes.io/name: bothy}
  ports:
    - {name: http, port: 8787, targetPort: http}
---
# A StatefulSet must have one. The nodes find each other in the database.
apiVersion: v1
kind: Service
metadata:
  name: bothy-nodes
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: bothy}
  ports:
    - {name: http, port: 8787, targetPort: http}
