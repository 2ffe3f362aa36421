"""Running a pretrained network fast: conversion, precision and devices."""
