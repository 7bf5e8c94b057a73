"""Two-a-side soccer with 2D physics, played in many arenas at once."""
