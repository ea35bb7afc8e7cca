from tritone.node.backend import FeaturesAdapter


class TritonPythonModel(FeaturesAdapter):
    pass
