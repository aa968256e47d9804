"""The finite-element physics. Values are SI, with temperatures in degrees Celsius."""
