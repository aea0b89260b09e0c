from analysis import stopping

if __name__ == "__main__":
    with stopping.loading():
        from analysis.cli import main

    stopping.exit_with(stopping.run_command(main, "Stopped."))
