"""Values and interfaces that every room shares."""
