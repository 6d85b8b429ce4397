"""One module an area. Each has `JOBS`, and imports banditlab and peers only inside its functions,
as the peers' interpreters load it too."""
