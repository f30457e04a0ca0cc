"""The steps that fill each zone: a serialisable request in, a serialisable report out."""
