"""Mutes one channel's echo in another, before any node hears it.

It is a suppressor and not a canceller: codecs, jitter and loudspeakers leave too little of an
echo's waveform to subtract, but they keep its harmonics. Audio that is no echo is left as it is.
"""
