fuzz_sources = [files('commands.c', 'decoder.c', 'frames.c', 'mad.c', 'roce.c', 'tape.c', 'windows.c'),
                dissector_sources]
test_sources += [fuzz_sources, files('seeded.c')]

# scripts/fuzz builds this with clang, and instruments everything.
executable('shfi-fuzz', 'main.c', fuzz_sources, '../verbs/lab.c', '../net/sim/world.c',
           include_directories: test_includes, dependencies: test_needs,
           link_args: '-fsanitize=fuzzer', build_by_default: false)
