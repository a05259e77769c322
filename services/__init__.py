"""The five services, installed as `stavos.services`. Among themselves they import relatively."""
