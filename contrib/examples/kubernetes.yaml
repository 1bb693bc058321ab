# A job of two pods, with one rank in each. Make its Secret once, and name your image below:
#
#     head -c 32 /dev/urandom | base64 | kubectl create secret generic tutti --from-file=token=/dev/stdin
#     kubectl apply -f kubernetes.yaml
#
# The Secret is not in this file, since whoever has read the token can join the job.

# Gives each pod the name <job>-<index>.<service>. Being headless, it need list no ports.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0  # a pod that started again would find that the others have gone on
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      containers:
        - name: rank
          image: registry.example.com/train:1  # with tutti-ccl installed
          command: [tutti, bench, allreduce, -b, 1M, -e, 1M]  # or [python, ddp.py]
          # PyTorch's variables, which tutti_init reads too.
          env:
            - name: RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: WORLD_SIZE
              value: "2"
            - name: MASTER_ADDR
              value: train-0.train
            - name: MASTER_PORT
              value: "29500"
            - name: TUTTI_TOKEN
              valueFrom:
                secretKeyRef:
                  name: tutti
                  key: token
