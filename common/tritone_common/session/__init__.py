"""The transcription of one stream, for the gateway and for the client's `grpc://`.

write ─▶ decoder ─▶ pump ─▶ a driver and a link for each channel ─▶ second pass ─▶ events
"""
