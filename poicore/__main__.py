from poicore.cli import main

main()
