from job.cli.main import main

main(prog_name="hct-job")
