# A node that is full or short of memory is the one to watch, so this is the highest priority that
# is not the system's. Some clusters refuse system-node-critical outside of kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: tracer
value: 1000000000
description: Keeps tracer on nodes that are full or short of memory.
---
# The pods reload when this changes. Keys that change only at a restart, such as `listen`, take
# `kubectl rollout restart daemonset/tracer`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tracer
data:
  tracer.toml: |
    listen = "0.0.0.0:9977"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tracer
  labels: { app.kubernetes.io/name: tracer }
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: tracer }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tracer }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9977" }
    spec:
      # Tracer sees only the tasks of its own pid namespace.
      hostPID: true
      priorityClassName: tracer
      automountServiceAccountToken: false
      nodeSelector: { kubernetes.io/os: linux }
      tolerations: [{ operator: Exists }]
      containers:
        - name: tracer
          # Built from the Dockerfile beside this file, and pushed to a registry of yours.
          image: tracer:0.2.0
          command: [/usr/bin/reload-on-change, /etc/tracer/tracer.toml, /usr/bin/tracer]
          args: [daemon, --preset, always-on]
          ports: [{ name: metrics, containerPort: 9977 }]
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
          resources:
            # The preset needs about 260 MB for 50 services, and pods that use more than they request
            # are evicted first. The request for CPU is the daemon's share when the node has none to
            # spare.
            requests: { cpu: 50m, memory: 320Mi }
            limits: { memory: 1Gi }
          securityContext:
            # Kubernetes gives added capabilities only to root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # For all of the preset's stacks, and for Python's calls, add SYS_ADMIN, SYS_PTRACE,
              # DAC_READ_SEARCH and SYSLOG, and raise the limit on memory. Where there is AppArmor,
              # its default profile hides the node's other processes: set `appArmorProfile` too.
              add: [BPF, PERFMON]
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            # With a subPath, the kubelet would never bring the file up to date.
            - { name: config, mountPath: /etc/tracer, readOnly: true }
            - { name: state, mountPath: /var/lib/tracer }
            # The container's own view of this begins at its own cgroup.
            - { name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true }
            # Only the names of the links here are read: they name the containers.
            - { name: names, mountPath: /var/log/containers, readOnly: true }
      volumes:
        - { name: config, configMap: { name: tracer } }
        # Incidents and up to 1 GB of history stay on the node, so that they outlive the pod.
        - { name: state, hostPath: { path: /var/lib/tracer, type: DirectoryOrCreate } }
        - { name: cgroups, hostPath: { path: /sys/fs/cgroup, type: Directory } }
        - { name: names, hostPath: { path: /var/log/containers, type: Directory } }
