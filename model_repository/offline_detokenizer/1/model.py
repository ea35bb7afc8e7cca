from tritone.node.backend import DetokenizerAdapter


class TritonPythonModel(DetokenizerAdapter):
    pass
