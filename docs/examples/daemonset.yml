# Tunes each node that has the label dgx-tune=site, and keeps it tuned. A pod is ready while its
# node passes verify. The nodes need dgx-tune installed; the pod brings only the profile.
#
#   kubectl apply -f daemonset.yml
#   kubectl label node NODE dgx-tune=site
apiVersion: v1
kind: Namespace
metadata:
  name: dgx-tune
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dgx-tune
  namespace: dgx-tune
data:
  site.toml: |
    extends = ["auto"]

    [gpu]
    persistence = true
    power_limit = "max"

  # In the host's namespaces a command sees the host's files, so the journal is the host's. It also
  # sees the GPU Operator's driver folder, whenever that is mounted.
  on-host.sh: |
    exec nsenter --target 1 --mount --uts --ipc --net -- \
      env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"

  # A ConfigMap that was refused leaves the node with another profile, so the pod is not ready.
  verify.sh: |
    sh /config/on-host.sh cmp - /etc/dgx-tune/profiles/site.toml </config/site.toml &&
      sh /config/on-host.sh dgx-tune verify --profile site --with-leases --format oneline

  tune.sh: |
    on_host() { sh /config/on-host.sh "$@"; }
    profile=/etc/dgx-tune/profiles/site.toml

    # The node stays tuned when the pod ends.
    trap 'exit 0' TERM
    tuned_for=nothing
    while true; do
      if ! on_host cmp -s - $profile </config/site.toml; then
        on_host install -D -m 644 /dev/stdin $profile.new </config/site.toml &&
          on_host dgx-tune profile check $profile.new &&
          on_host mv $profile.new $profile
      fi
      # A driver container that has started again has lost its clock locks, and verify cannot
      # always tell. Each start writes this file anew.
      now=$(on_host stat -c %y $profile /run/nvidia/validations/.driver-ctr-ready 2>/dev/null)
      if [ "$now" != "$tuned_for" ] ||
        ! on_host dgx-tune verify --profile site --with-leases --quiet; then
        on_host dgx-tune apply --profile site --persist --keep-going && tuned_for=$now
      fi
      sleep "$INTERVAL" &
      wait $!
    done
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dgx-tune
  namespace: dgx-tune
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: dgx-tune
  template:
    metadata:
      labels:
        app.kubernetes.io/name: dgx-tune
    spec:
      nodeSelector:
        dgx-tune: site
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      hostPID: true
      # So that the pod need not wait for the cluster's network.
      hostNetwork: true
      containers:
        - name: tune
          # Any image with sh, sleep and nsenter will do.
          image: ubuntu:24.04
          command: [sh, /config/tune.sh]
          env:
            - name: INTERVAL
              value: "30"
          securityContext:
            privileged: true
          readinessProbe:
            exec:
              command: [sh, /config/verify.sh]
            periodSeconds: 60
            # GPUs without persistence mode can take a minute to start.
            timeoutSeconds: 150
            failureThreshold: 1
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          volumeMounts:
            - name: config
              mountPath: /config
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: dgx-tune
