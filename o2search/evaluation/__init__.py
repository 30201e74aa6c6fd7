"""False alarms and sensitivity, measured through the scan."""
