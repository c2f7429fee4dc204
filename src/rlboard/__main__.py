from rlboard.processes.garbage_collection import long_lived_objects

with long_lived_objects():
    from rlboard.cli.main import main

if __name__ == "__main__":
    main()
