from leanline.cli import main

main()
