"""The units in which time is counted."""

MICROS = {"seconds": 1e6, "minutes": 60e6, "hours": 3600e6, "days": 86400e6}
MICROS |= {"weeks": 7 * 86400e6, "months": 30.4375 * 86400e6, "years": 365.25 * 86400e6}
"""The microseconds in each unit."""

USUAL_UNIT = "days"
"""For a log that has dates or times, and names no unit."""
