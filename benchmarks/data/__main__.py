from benchmarks.data.runner import main

main()
