"""What users hold: thin fronts on the rooms before this one."""
