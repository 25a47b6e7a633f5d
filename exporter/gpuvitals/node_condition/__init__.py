"""Keeps the GpuHealthy condition of a Kubernetes Node. Imported only when that is asked for."""
