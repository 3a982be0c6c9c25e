from thermoseg.cli import main

main()
