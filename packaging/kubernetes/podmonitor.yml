# For the Prometheus Operator, in the DaemonSet's namespace. It is a file of its own because a
# cluster without the operator refuses it. Add the labels that your `podMonitorSelector` asks for.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tracer
  labels: { app.kubernetes.io/name: tracer }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: tracer }
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        # The instance is the pod's address, which does not tell whose host it is.
        - { action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node }
        # The operator sets these to tracer's own. In tracer_group_info they are the group's, which
        # Prometheus would then rename to exported_namespace and so on.
        - { action: labeldrop, regex: namespace|pod|container }
