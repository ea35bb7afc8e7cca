from tritone.node.backend import RecognizerAdapter


class TritonPythonModel(RecognizerAdapter):
    pass
