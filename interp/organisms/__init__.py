"""Models made to withhold an ability, so that a method for finding it can be tested."""
