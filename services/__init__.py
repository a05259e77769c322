"""The five services. Import them as `stavos.services`."""
