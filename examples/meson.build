foreach name : ['bfs', 'wordcount']
    executable(name, name + '.c', link_with: libshfi, include_directories: '../lib/include')
endforeach
