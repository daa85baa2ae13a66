# A queue whose Workloads start only once Berth has booked room for all their pods.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata:
  name: berth
spec:
  provisioningClassName: check-capacity.autoscaling.x-k8s.io
  # No managedResources: Kueue would leave other pod sets, such as a CPU launcher, out of the request.
  # No parameters: a Job could not then give one of them another value.
  retryStrategy:
    # By default Kueue deactivates a Workload once four of its requests have failed.
    backoffLimitCount: 10000
    # Short, because the Workload keeps its quota until the backoff is over.
    backoffBaseSeconds: 5
    backoffMaxSeconds: 60
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: berth
spec:
  controllerName: kueue.x-k8s.io/provisioning-request
  parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: berth}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: gpu
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: training
spec:
  namespaceSelector: {}
  preemption:
    withinClusterQueue: LowerPriority
  admissionChecksStrategy:
    admissionChecks:
      - name: berth
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: gpu
          resources:
            - {name: cpu, nominalQuota: 256}
            - {name: memory, nominalQuota: 2Ti}
            - {name: nvidia.com/gpu, nominalQuota: 32}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: training
  namespace: default
spec:
  clusterQueue: training
