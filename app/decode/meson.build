decode_sources = files()
