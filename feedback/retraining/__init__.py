"""Champion and challenger: when to retrain, the gate, the registry and rollback."""
