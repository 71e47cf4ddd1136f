"""The features that Dubio derives from earlier payments: card velocity and merchant risk."""
