"""What the gate would say at other thresholds."""
