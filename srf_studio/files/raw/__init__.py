"""Camera RAW files: sensor data, calibration and color rendering. No network runs here."""
