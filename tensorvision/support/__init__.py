"""What any command needs, without TensorFlow: files, media, downloads, plots, the console and the command line."""
