"""What an event does: events and a time go in, journal entries and outputs come out."""
