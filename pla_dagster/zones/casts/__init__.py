"""The spellings that each type accepts, as SQL that gives one answer on every engine."""
