"""Tables, figures and pages. `saving.save` is the way in from Python."""
