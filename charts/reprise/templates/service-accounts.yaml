apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "reprise.metadata" (list . "") | nindent 2 }}
  annotations: {{ include "reprise.texts" .Values.serviceAccount.annotations }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "reprise.metadata" (list . "runner") | nindent 2 }}
