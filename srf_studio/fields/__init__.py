"""The random-field models and their inference."""

import os

# ONNX Runtime reads this when it is imported; otherwise it stores a device id and sends telemetry.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
